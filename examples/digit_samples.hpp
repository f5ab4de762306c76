#pragma once

// Written by `./dev train`. These digits were held out of training. They are from
// "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak
// (UCI Machine Learning Repository, CC BY 4.0).

struct DigitSample {
  int label;
  /// 8x8 cells, each a base-17 digit that counts ink.
  const char* cells;
};

inline constexpr DigitSample digit_samples[] = {
    {6, "001ae000008eb30000g2200003d0000004d06a3003fdcac000ag45e00009fe90"},
    {5, "00agge0004gea8000dg810000cggd2000389g5000003g600005cf20000cf5000"},
    {5, "026ac1000eda51000a6000000adcc50002857e80000005c000221aa0005gge10"},
    {7, "001agg10009gdg1000005b000003cc50007gga40003bd000000b5000000f0000"},
    {9, "003eg90000da6g7005g32e6000aggg4000000c5000000d4003b25f00004cga00"},
    {9, "004ad60001gecg3004g63g4000cggg5000044g8000000f5000577g40002ef900"},
    {8, "006a940000eagg1004f19g0003ggg80000ceg50000c19c0000g6e900008c6100"},
    {4, "0001f500000cg000007gg30005g8g8300bgcggc00bgfg7200142g0000002e000"},
};
